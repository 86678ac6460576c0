"""AI cards, the only posts that DingTalk lets a bot change. They need a template from its card builder."""

import uuid

from ..port import Link, Outcome, Post, Sent
from . import render, wire
from .addresses import Address
from .api import Api, ApiError
from .wire import Json

# Each is a call against the organisation's monthly quota.
MAX_EDITS = 30

_PREFIX = "card-"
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
        await self._api.call(
            "/v1.0/card/streaming", body | {"isFull": True, "isFinalize": not post.live}, "PUT"
        )
        return Sent(card)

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
        match answer := await self._api.attempt("/v1.0/card/instances/createAndDeliver", body):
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
