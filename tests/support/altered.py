"""Small changes that a later Hermes might bring, made in a test's processes and in no file of Hermes."""

from pathlib import Path

# As sitecustomize, it reaches the gateway and the trial that the gateway starts. Each change is in force
# while a file of its name is beside this one.
SITECUSTOMIZE = """
import asyncio, contextvars, importlib.machinery, json, os, sys, time
from pathlib import Path

def on(change):
    return (Path(__file__).parent / change).exists()

def renamed(fields, old, change=None):
    if old in fields and on(change or old):
        fields[f"new_{old}"] = fields.pop(old)
    return fields

def base(module):
    adapter = module.BasePlatformAdapter
    run_hook, set_handler = adapter._run_processing_hook, adapter.set_message_handler

    async def _run_processing_hook(self, *args, **kwargs):
        hook = run_hook(self, *args, **kwargs)
        await (asyncio.create_task(hook) if on("hook_in_own_task") else hook)

    def set_message_handler(self, handler):
        async def handle(event):
            if on("no_metadata"):
                event.metadata = {}
            return await handler(event)
        set_handler(self, handle)

    adapter._run_processing_hook, adapter.set_message_handler = _run_processing_hook, set_message_handler

def without_ours(function, *args, **kwargs):
    context = contextvars.Context()
    for variable, value in contextvars.copy_context().items():
        if not on("no_context") and not variable.name.startswith("troupe"):
            context.run(variable.set, value)
    return context.run(function, *args, **kwargs)

def middleware(module):
    chain = module._run_execution_chain

    def _run_execution_chain(kind, *args, **kwargs):
        if on(f"no_{kind}"):
            return args[-1](kwargs.get("args", kwargs.get("request")))
        if on("slow_once") and kind == "llm_execution":
            (Path(__file__).parent / "slow_once").unlink()
            time.sleep(12)  # Longer than a turn keeps quiet.
        if on("memory_in_a_new_form") and kind == "llm_execution":
            memory = (Path(os.environ["HERMES_HOME"]) / "memories/MEMORY.md").read_text()
            messages = [{"role": "system", "content": memory}, *kwargs["request"]["messages"]]
            kwargs["request"] = {**kwargs["request"], "messages": messages}
        for keyword in ("tool_name", "api_mode"):
            renamed(kwargs, keyword)
        if on(f"lost_in_{kind}"):
            return without_ours(chain, kind, *args, **kwargs)
        return chain(kind, *args, **kwargs)

    module._run_execution_chain = _run_execution_chain

def plugins(module):
    invoke = module.PluginManager.invoke_hook

    def invoke_hook(self, name, **kwargs):
        if on(f"no_{name}"):
            return []
        if kwargs.get("usage") and on("usage_keys"):
            kwargs["usage"] = {f"new_{key}": value for key, value in kwargs["usage"].items()}
        return invoke(self, name, **kwargs)

    module.PluginManager.invoke_hook = invoke_hook

def search(module):
    find = module.session_search

    def session_search(*args, **kwargs):
        result = renamed(json.loads(find(*args, **kwargs)), "results")
        for hit in result.get("results", ()):
            renamed(hit, "session_id", "hit_keys")
        return json.dumps(result)

    module.session_search = session_search

def seam(module):
    if on("no_seam"):
        del module.resolve_gateway_approval

def mattermost(module):
    if on("no_ws_event"):
        del module.MattermostAdapter._handle_ws_event

CHANGES = {
    "plugins.platforms.mattermost.adapter": mattermost,
    "gateway.platforms.base": base,
    "hermes_cli.middleware": middleware,
    "hermes_cli.plugins": plugins,
    "tools.session_search_tool": search,
    "tools.approval": seam,
}

def unseen(module):
    module.TESTED.clear()

if on("unseen"):
    CHANGES["hermes_troupe.runtime.hermes.proof"] = unseen

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name in CHANGES and (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), CHANGES[name](module))
            return spec

sys.meta_path.insert(0, Finder())
"""


class Alterations:
    def __init__(self, folder: Path):
        self._folder, self._made = folder, ()
        (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
        self.env = {"PYTHONPATH": str(folder)}

    def make(self, *changes):
        """Exactly these are in force from now on."""
        for change in self._made:
            (self._folder / change).unlink()
        for change in changes:
            (self._folder / change).touch()
        self._made = changes
