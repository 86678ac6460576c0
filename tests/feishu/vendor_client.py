"""A bot made of nothing but lark-oapi, which echoes what it hears. Its socket client never returns."""

import io
import json
import sys

import lark_oapi as lark
from lark_oapi.api.application.v6 import ListScopeRequest
from lark_oapi.api.im import v1 as im
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

url, app_id, secret, encrypt_key, token = sys.argv[1:]
client = lark.Client.builder().app_id(app_id).app_secret(secret).domain(url).build()


def data_of(response):
    assert response.success(), response.code
    return response.data


def reply(message_id, kind, content):
    body = im.ReplyMessageRequestBody.builder().msg_type(kind).content(json.dumps(content)).build()
    request = im.ReplyMessageRequest.builder().message_id(message_id).request_body(body).build()
    return data_of(client.im.v1.message.reply(request))


def on_message(event):
    message = event.event.message
    content = json.loads(message.content)
    if message.message_type == "image":
        return echo_image(message.message_id, content["image_key"])
    listing = im.ListMessageRequest.builder().container_id_type("chat").container_id(message.chat_id).build()
    members = im.GetChatMembersRequest.builder().chat_id(message.chat_id).build()
    report = {
        "text": content["text"],
        "from": event.event.sender.sender_id.open_id,
        "mentions": [mention.id.open_id for mention in message.mentions],
        "history": [item.message_id for item in data_of(client.im.v1.message.list(listing)).items],
        "members": [member.name for member in data_of(client.im.v1.chat_members.get(members)).items],
        "scopes": len(data_of(client.application.v6.scope.list(ListScopeRequest.builder().build())).scopes),
    }
    button = {"tag": "button", "text": {"tag": "plain_text", "content": "Press"}, "value": {"n": 7}}
    words = {"tag": "div", "text": {"tag": "plain_text", "content": json.dumps(report)}}
    return reply(
        message.message_id, "interactive", {"elements": [words, {"tag": "action", "actions": [button]}]}
    )


def echo_image(message_id, key):
    request = (
        im.GetMessageResourceRequest.builder().message_id(message_id).file_key(key).type("image").build()
    )
    image = io.BytesIO(client.im.v1.message_resource.get(request).file.read())
    body = im.CreateImageRequestBody.builder().image_type("message").image(image).build()
    uploaded = data_of(client.im.v1.image.create(im.CreateImageRequest.builder().request_body(body).build()))
    reply(message_id, "image", {"image_key": uploaded.image_key})


def on_click(click):
    event = click.event
    reply(
        event.context.open_message_id,
        "text",
        {"text": f"{event.operator.open_id} pressed {event.action.value}"},
    )
    return P2CardActionTriggerResponse({})


handler = (
    lark.EventDispatcherHandler.builder(encrypt_key, token)
    .register_p2_im_message_receive_v1(on_message)
    .register_p2_im_message_recalled_v1(lambda recall: print(recall.event.message_id, flush=True))
    .register_p2_card_action_trigger(on_click)
    .build()
)
webhook = lark.RawRequest()
body, webhook.headers = json.loads(input())
webhook.uri, webhook.body = "/", body.encode()
handler.do(webhook)
lark.ws.Client(app_id, secret, lark.LogLevel.ERROR, handler, domain=url).start()
