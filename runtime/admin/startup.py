"""A profile as it ships: the core's tree, with the control socket and shared memory beside it."""

from functools import partial

from ...actors.model.agent import Agent
from ...actors.store.database import Store
from ..core.config import Config
from ..core.root import OpenStore, Root, open_store
from ..core.tree import Tree
from ..tam import shared_memory
from . import control
from .hermes_access import HermesAccess
from .operations.site import Site


def assemble(config: Config, agent: Agent, hermes: HermesAccess, open_store: OpenStore = open_store) -> Root:
    def attach(store: Store, tree: Tree) -> None:
        tree.keep_running("control socket", partial(control.serve, Site(store, config, tree, hermes)))
        shared_memory.attach(tree, config)

    return Root(config, agent, open_store, attach)
