"""llama.cpp's server, with the small model that `convert.py` writes."""

from lab.server import ROOT, Server, ServerError

NAME = "SmolLM2-135M-Instruct"
WEIGHTS = ROOT / ".tools/smollm2.gguf"


class Llama(Server):
    """Decodes greedily, so that a prompt has one answer."""

    program = ROOT / ".tools/llama/bin/llama-server"
    install = ".tools/llama/ready"

    def __init__(self, max_tokens):
        self._max_tokens = max_tokens

    def command(self):
        if not WEIGHTS.exists():
            raise ServerError(f"{WEIGHTS} is missing. Install it with: make {WEIGHTS.relative_to(ROOT)}")
        # One thread, since several wait for each other at each layer, and crawl on a busy machine.
        return [
            *(self.program, "--model", WEIGHTS, "--host", "127.0.0.1", "--port", str(self.port), "--offline"),
            *("--ctx-size", "8192", "--parallel", "1", "--flash-attn", "on", "--threads", "1"),
            *("--temp", "0", "--n-predict", str(self._max_tokens)),
        ]
