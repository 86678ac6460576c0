"""However a command is mistyped, it gets a reply and crashes nothing."""

import random

import pytest
from hermes_troupe.actors.chat.commands.tag import COMMANDS
from support.fuzzing import retyped
from support.world import ADA, BEN

ARGUMENTS = {
    "grant": "<@UBEN|ben> terminal for 2h, 3 uses",
    "revoke": "UBEN terminal",
    "standing add": "0 9 * * 1-5 Asia/Shanghai sum up",
}
TYPED = [
    *(
        f"/tag {name} {ARGUMENTS.get(name, entry.arguments and '0a1b2c3d')}"
        for name, entry in COMMANDS.items()
        if name != "admin disable"
    ),
    *(f"/tag {name} {arguments}" for name, arguments in [*ARGUMENTS.items()] * 5),
    *("/stop", "/new", "/steer faster", "/help", "/yolo"),
]


@pytest.mark.parametrize("seed", range(3))
async def test_a_mistyped_command_gets_a_reply(world, seed):
    dice = random.Random(seed)
    await world.start(mandate={"grantable": ["terminal"]})
    for _ in range(250):
        text = retyped(dice, dice.choice(TYPED))
        assert await world.reply_to(dice.choice((ADA, ADA, BEN)), text), text
