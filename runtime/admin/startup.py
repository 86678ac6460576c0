"""A profile as it ships: the core's tree, with the control socket, sandbox and shared memory beside it."""

from functools import partial

from ...actors.model.agent import Agent
from ...actors.store.database import Store
from ..core.config import Config
from ..core.root import OpenStore, Root, open_store
from ..core.tree import Tree
from ..sandbox.shell import open_shell
from ..tam import shared_memory
from . import control
from .hermes_access import HermesAccess
from .operations.site import Site


def assemble(config: Config, agent: Agent, hermes: HermesAccess, open_store: OpenStore = open_store) -> Root:
    def attach(store: Store, tree: Tree) -> None:
        tree.keep_running("control socket", partial(control.serve, Site(store, config, tree, hermes)))
        tree.open_shell = partial(open_shell, config.home)
        shared_memory.attach(tree, config)

    return Root(config, agent, open_store, attach)
