"""A profile as it ships: the core's tree, with the operator's services, the sandbox and shared memory."""

from functools import partial

from ...actors.model.agent import Agent
from ...actors.store.database import Store
from ..core import alerts
from ..core.config import Config
from ..core.reload import Reloader
from ..core.root import OpenStore, Root, open_store
from ..core.tree import Tree
from ..sandbox.shell import open_shell
from ..tam import shared_memory
from . import control
from .hermes_access import HermesAccess
from .operations import metrics
from .operations.site import Site


def assemble(config: Config, agent: Agent, hermes: HermesAccess, open_store: OpenStore = open_store) -> Root:
    reloader = Reloader(config)

    def attach(store: Store, tree: Tree) -> None:
        site = Site(store, config, tree, hermes, reloader)
        tree.keep_running("control socket", partial(control.serve, site))
        tree.keep_running("config watcher", partial(reloader.watch, tree))
        tree.keep_running("alerts", partial(alerts.run, tree))
        tree.keep_running("chat names", site.keep_names)
        if config.env.get(metrics.PORT_VARIABLE):
            tree.keep_running("metrics port", partial(metrics.serve, site))
        tree.open_shell = partial(open_shell, config.home)
        shared_memory.attach(tree, config)

    return Root(config, agent, open_store, attach)
