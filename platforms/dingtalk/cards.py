"""AI cards, the only posts that DingTalk lets a bot change. They need a template from its card builder."""

import uuid

from ..port import Link, NotSent, Outcome, Post, Sent, Unknown
from . import render, wire
from .addresses import Address
from .api import Answer, Api, ApiError
from .wire import Json

# Each is a call against the organisation's monthly quota.
MAX_EDITS = 30

_PREFIX = "card-"
_SERVER_ERROR = Unknown("HTTP 500")
_KEEP_SECONDS = 2 * 86400.0


class Cards:
    def __init__(self, api: Api, link: Link, template: str) -> None:
        self._api = api
        self._link = link
        self.template = template

    def owns(self, message_id: str | None) -> bool:
        return bool(message_id and message_id.startswith(_PREFIX))

    async def send(self, post: Post, address: Address) -> Outcome | None:
        """None where it has to be a plain post. A card is delivered empty, once, and then filled."""
        if not (self.template and (address.group or address.staff)):
            return None
        card = _PREFIX + post.id
        if not await self._link.load(card):
            try:
                answer = await self._deliver(card, post, address)
            except ApiError as error:
                return self._give_up(error)
            if not isinstance(answer, dict):
                return answer
            await self._link.save({card: True}, _KEEP_SECONDS)
        try:
            return await self.fill(card, post)
        except ApiError as error:
            return self._give_up(error)

    async def fill(self, card: str, post: Post) -> Outcome:
        body = {
            "outTrackId": card,
            "guid": str(uuid.uuid4()),
            "key": "content",
            "content": render.render(post.text),
        }
        match await self._call(
            "/v1.0/card/streaming", body | {"isFull": True, "isFinalize": not post.live}, "PUT"
        ):
            case NotSent() as not_sent:
                return not_sent
            case Unknown(reason):
                return NotSent(reason)  # Filling a card twice does no harm.
        return Sent(card)

    async def _call(self, path: str, body: Json, method: str) -> Answer:
        """A template that does not fit is answered with HTTP 500, like a passing fault, but every time."""
        for _ in range(2):
            if (answer := await self._api.attempt(path, body, method)) != _SERVER_ERROR:
                return answer
        raise ApiError(_SERVER_ERROR.reason, 500)

    async def _deliver(self, card: str, post: Post, address: Address) -> Json | Outcome:
        body: Json = {
            "cardTemplateId": self.template,
            "outTrackId": card,
            "cardData": {"cardParamMap": {"content": ""}},
            "callbackType": "STREAM",
        }
        if address.group:
            asker = post.target.person
            body["openSpaceId"] = f"dtv1.card//IM_GROUP.{address.group}"
            body["imGroupOpenSpaceModel"] = {"supportForward": True}
            body["imGroupOpenDeliverModel"] = {
                "robotCode": address.route.robot or self._api.robot,
                "atUserIds": {wire.ping_id(ping.person): ping.person.name for ping in post.pings}
                | ({address.staff: asker.name} if asker and address.staff else {}),
            }
        else:
            body["openSpaceId"] = f"dtv1.card//IM_ROBOT.{address.staff}"
            body["imRobotOpenSpaceModel"] = {"supportForward": True}
            body["imRobotOpenDeliverModel"] = {"spaceType": "IM_ROBOT"}
        match answer := await self._call("/v1.0/card/instances/createAndDeliver", body, "POST"):
            case {"success": False} | {"result": {"deliverResults": [{"success": False}]}}:
                raise ApiError("that the card was not delivered")
        return answer

    def _give_up(self, error: ApiError) -> Outcome | None:
        self.template = ""
        self._link.warn(
            "dingtalk_cards",
            f"Cards are off until the next start ({error}). Check card_template_id, and the scopes "
            "Card.Instance.Write and Card.Streaming.Write.",
        )
        return None
