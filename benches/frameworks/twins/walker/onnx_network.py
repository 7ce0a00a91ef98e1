"""Both models' networks as ONNX graphs, written node by node so that the LSTM keeps its lengths."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ..files import Array
from .decoders import HEADS
from .source import Source

FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64

# The name of a value in a graph, or a constant.
Value = Any


class Graph:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.names: list[str] = source.model.json("weights")
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.constants: list[Any] = []

    def input(self, name: str, *shape: int | None, dtype: int = FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, order="C"), name))
        return name

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        names, output = [self.constant(it) for it in inputs], f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def layer(self, names: str | list[str], *inputs: Value) -> str:
        """One product for all the inputs, and for all the layers that are named."""
        layers, weight = (
            [names] if isinstance(names, str) else names,
            self.source.weight,
        )
        matrix = np.block(
            [[weight(f"{it}.{place}") for it in layers] for place in range(len(inputs))]
        )
        x = inputs[0] if len(inputs) == 1 else self.op("Concat", *inputs, axis=-1)
        product = self.op("MatMul", x, matrix)
        if f"{layers[0]}.bias" not in self.names:
            return product
        return self.op(
            "Add", product, np.hstack([weight(f"{it}.bias")[0] for it in layers])
        )

    def session(self, outputs: list[str], threads: int) -> Any:
        described = [helper.make_tensor_value_info(it, FLOAT, None) for it in outputs]
        graph = helper.make_graph(
            self.nodes, "walker", self.inputs, described, self.constants
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        # The default model's sessions take turns, and an idle one must leave the cores to the others.
        stop = "0" if self.source.is_paper else "1"
        options.add_session_config_entry("session.force_spinning_stop", stop)
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def lstm(self, name: str, inputs: str, lengths: Value) -> str:
        """From `[steps, sequences, D]` to `[sequences, steps, 2H]`."""
        weight = self.source.weight
        hidden = len(weight(f"{name}.recurrent")) // 2

        def reordered(gates: Array) -> Array:
            """ONNX has the gates in the order i, o, f, g."""
            return gates.reshape(2, 4, hidden, -1)[:, [0, 3, 1, 2]].reshape(
                2, 4 * hidden, -1
            )

        recurrent = (
            weight(f"{name}.recurrent").reshape(2, hidden, -1).transpose(0, 2, 1)
        )
        bias = np.pad(
            reordered(weight(f"{name}.input.bias"))[..., 0], ((0, 0), (0, 4 * hidden))
        )
        matrices = reordered(weight(f"{name}.input.0").T), reordered(recurrent), bias
        states = self.op(
            "LSTM",
            inputs,
            *matrices,
            lengths,
            direction="bidirectional",
            hidden_size=hidden,
        )
        return self.op(
            "Reshape",
            self.op("Transpose", states, perm=[2, 0, 1, 3]),
            [0, 0, 2 * hidden],
        )

    def pool(self, weights: str, vectors: str) -> str:
        """From `[n, 1, steps]` and `[n, steps, D]` to `[n, D]`."""
        return self.op("Flatten", self.op("MatMul", weights, vectors))

    def row(self, column: str) -> str:
        return self.op("Transpose", column, perm=[0, 2, 1])

    def attend(self, scores: str, states: str, mask: str | None) -> str:
        scores = self.row(scores)
        scores = self.op("Add", scores, mask) if mask else scores
        return self.pool(self.op("Softmax", scores), states)

    def pooled(self, name: str, states: str, mask: str | None) -> str:
        keys = self.op("Tanh", self.layer(f"{name}.keys", states))
        return self.attend(self.layer(f"{name}.query", keys), states, mask)

    def cell(self, z: str, h: str, c: str) -> tuple[str, str]:
        op, layer = self.op, self.layer
        gate = op("Sigmoid", layer("cell.input_gate", h, c))
        candidate = op("Tanh", layer("cell.candidate", z, h))
        c = op("Add", c, op("Mul", gate, op("Sub", candidate, c)))
        return op(
            "Mul", op("Sigmoid", layer("cell.output_gate", z, h, c)), op("Tanh", c)
        ), c

    def amplified(self, x: str) -> str:
        return self.op("Mul", x, np.float32(self.source.gain))


def encoder(source: Source, threads: int) -> Any:
    """For one turn. It gives each hop's two queries, or all that the default model's walks share."""
    g = Graph(source)
    op, layer, weight = g.op, g.layer, source.weight
    words = op(
        "Gather", weight("encoder.words"), g.input("words", None, None, dtype=INT64)
    )
    mask, last = g.input("mask", None, 1, None), g.input("last", None, dtype=INT64)
    states = g.lstm("encoder.sentence", words, g.input("lengths", None, dtype=INT32))
    sentences = g.pooled("encoder.sentence", states, mask)
    earlier = op("Gather", sentences, g.input("history", None, 1, dtype=INT64))
    earlier = g.lstm(
        "encoder.dialog", earlier, g.input("history_length", 1, dtype=INT32)
    )
    history = layer(
        "encoder.dialog.projection", g.pooled("encoder.dialog", earlier, None)
    )

    entity = g.input("entity", None, source.size)
    zeros = op("Sub", entity, entity)
    modalities = [
        op("Add", zeros, op("ReduceMean", entity, [0])) if source.is_paper else entity,
        layer("encoder.sentence.projection", op("Gather", sentences, last)),
        op("Add", zeros, history),
    ]
    stacked = op("Reshape", op("Concat", *modalities, axis=1), [0, 3, -1])
    alpha = op("Softmax", op("Sigmoid", layer("encoder.mixer", *modalities)))
    context = g.pool(op("Unsqueeze", alpha, [1]), stacked)

    outputs = []
    if source.is_paper:
        name, relations = (
            "walk.relation_attention",
            g.constant(weight("transe.relations")),
        )
        of_state, h, c = g.constant(weight(f"{name}.0")), entity, zeros
        shared = op("Gemm", context, weight(f"{name}.1"), weight(f"{name}.bias"))
        for _ in range(source.hops):
            attended = op(
                "MatMul", op("Sigmoid", op("Gemm", h, of_state, shared)), relations
            )
            h, c = g.cell(op("Add", h, attended), h, c)
            outputs += [h, attended]
        return g.session(outputs, threads)

    heard, mask = op("Gather", states, last), op("Gather", mask, last)
    cues = op(
        "Gather", source.cue_tables()[0], g.input("cues", None, None, dtype=INT64)
    )
    start, like_start = (
        g.amplified(entity),
        op("MatMul", entity, weight("walk.likeness")),
    )
    for hop in (f"walk.hop{it}" for it in range(source.hops)):
        summary = g.attend(layer(f"{hop}.attention", heard), heard, mask)
        gates = g.row(op("Sigmoid", layer(f"{hop}.cue_gate", heard)))
        outputs += [layer(f"{hop}.plan", context, start, summary), g.pool(gates, cues)]
    return g.session([*outputs, context, like_start], threads)


def guided_hop(source: Source, is_first: bool, threads: int) -> Any:
    """One hop of the default model, for a beam. `leaving` lists the relations of all its nodes."""
    g, size = Graph(source), source.size
    op, layer = g.op, g.layer
    h, c, context = (g.input(it, None, size) for it in ("h", "c", "context"))
    relations = g.constant(source.weight("walk.relations"))
    if is_first:
        seen = [g.amplified(h)]
    else:
        node = g.amplified(g.input("node", None, size))
        relation = g.amplified(
            op("Gather", relations, g.input("relation", None, dtype=INT64))
        )
        h = op("Tanh", layer("walk.feedback", h, node, relation))
        seen = [
            node,
            relation,
            *(g.input(it, None, None) for it in ("edge", "counts", "marks")),
        ]

    ids = g.input("leaving", None, dtype=INT64)
    leaving, names = (
        op("Gather", relations, ids),
        op("Gather", source.cue_tables()[1], ids),
    )
    logits = op(
        "Gemm",
        layer("walk.attention", h, context),
        leaving,
        g.input("mask", None, None),
        transB=1,
    )
    h, c = g.cell(op("Add", h, op("MatMul", op("Softmax", logits), leaving)), h, c)
    hidden = op(
        "Relu", op("Add", g.input("plan", None, None), layer("walk.hidden", h, *seen))
    )

    asked = op("Mul", g.input("asked", None, None), layer("walk.cue_weight", hidden))
    of_relations = op(
        "Gemm",
        layer("walk.relation_query", hidden),
        leaving,
        op("Gemm", asked, names, transB=1),
        transB=1,
    )
    heads = layer([f"walk.{it}" for it in HEADS[:4]], hidden)
    return g.session([h, c, of_relations, heads], threads)
