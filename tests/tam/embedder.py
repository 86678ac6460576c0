"""Downloads TAM's default embedding model, and lays it out as fastembed's cache, without torch.

fastembed would fetch a quantised copy. This builds the same network from the publisher's weights.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
COPIED = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
CACHED_AS = "models--Qdrant--paraphrase-multilingual-MiniLM-L12-v2-onnx-Q"


class Bert:
    """Each method adds nodes to the graph, and returns the name of their result."""

    def __init__(self, weights, config):
        self.weights, self.config = weights, config
        self.nodes, self.constants = [], []

    def op(self, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(onnx.helper.make_node(kind, names, [result := f"n{len(self.nodes)}"], **attributes))
        return result

    def constant(self, value):
        self.constants.append(
            onnx.numpy_helper.from_array(np.asarray(value), name := f"c{len(self.constants)}")
        )
        return name

    def linear(self, x, name):
        return self.op(
            "Add", self.op("MatMul", x, self.weights[f"{name}.weight"].T), self.weights[f"{name}.bias"]
        )

    def norm(self, x, name):
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return self.op("LayerNormalization", x, scale, shift, epsilon=self.config["layer_norm_eps"])

    def embed(self):
        words, positions, types = (
            self.weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        places = self.op("Slice", positions + types[0], [0], self.op("Shape", "input_ids", start=1))
        return self.norm(self.op("Add", self.op("Gather", words, "input_ids"), places), "embeddings")

    def attend(self, x, bias, name):
        heads = self.config["num_attention_heads"]

        def split(part, order):
            projected = self.linear(x, f"{name}.self.{part}")
            return self.op("Transpose", self.op("Reshape", projected, [0, 0, heads, -1]), perm=order)

        scores = self.op("MatMul", split("query", [0, 2, 1, 3]), split("key", [0, 2, 3, 1]))
        scaled = self.op("Mul", scores, np.float32((self.config["hidden_size"] / heads) ** -0.5))
        mixed = self.op(
            "MatMul", self.op("Softmax", self.op("Add", scaled, bias)), split("value", [0, 2, 1, 3])
        )
        joined = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
        return self.add_back(x, joined, f"{name}.output")

    def add_back(self, x, change, name):
        return self.norm(self.op("Add", x, self.linear(change, f"{name}.dense")), name)

    def model(self):
        mask = self.op("Cast", self.op("Unsqueeze", "attention_mask", [1, 2]), to=onnx.TensorProto.FLOAT)
        x, bias = self.embed(), self.op("Mul", self.op("Sub", mask, np.float32(1)), np.float32(1e9))
        for layer in (f"encoder.layer.{n}" for n in range(self.config["num_hidden_layers"])):
            x = self.attend(x, bias, f"{layer}.attention")
            x = self.add_back(
                x, self.op("Gelu", self.linear(x, f"{layer}.intermediate.dense")), f"{layer}.output"
            )
        describe = onnx.helper.make_tensor_value_info
        inputs = [
            describe(name, onnx.TensorProto.INT64, ["texts", "tokens"])
            for name in ("input_ids", "attention_mask")
        ]
        output = describe(x, onnx.TensorProto.FLOAT, ["texts", "tokens", self.config["hidden_size"]])
        graph = onnx.helper.make_graph(self.nodes, "bert", inputs, [output], self.constants)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=9)


if __name__ == "__main__":
    source = Path(snapshot_download(MODEL, revision=REVISION, allow_patterns=[*COPIED, "model.safetensors"]))
    cache = Path(sys.argv[1]) / CACHED_AS
    (snapshot := cache / "snapshots" / REVISION).mkdir(parents=True, exist_ok=True)
    for name in COPIED:
        shutil.copyfile(source / name, snapshot / name)
    bert = Bert(load_file(source / "model.safetensors"), json.loads((source / "config.json").read_text()))
    onnx.save(bert.model(), snapshot / "model_optimized.onnx")
    (cache / "refs").mkdir(exist_ok=True)
    (cache / "refs" / "main").write_text(REVISION)
