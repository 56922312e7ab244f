"""Writes a GGUF file of a tiny Llama, all of whose weights are 0, for llama-bench."""

import math
import struct
import sys

LAYERS, WIDTH, HIDDEN, VOCABULARY = 3, 256, 768, 512
ALIGNMENT = 32
# The numbers of a value's types, and of a tensor's.
U32, F32, STRING = 4, 6, 8
FULL, HALF = 0, 1


def string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def typed(value):
    if isinstance(value, str):
        return struct.pack("<I", STRING) + string(value)
    if isinstance(value, float):
        return struct.pack("<If", F32, value)
    return struct.pack("<II", U32, value)


settings = {
    "general.architecture": "llama",
    "tokenizer.ggml.model": "no_vocab",
    "llama.vocab_size": VOCABULARY,
    "llama.context_length": 256,
    "llama.block_count": LAYERS,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.attention.head_count": 4,
    "llama.attention.layer_norm_rms_epsilon": 1e-6,
}
# The length of a row comes first.
shapes = {"token_embd": [WIDTH, VOCABULARY], "output": [WIDTH, VOCABULARY], "output_norm": [WIDTH]}
in_each_layer = {
    "attn_norm": [WIDTH],
    "attn_q": [WIDTH, WIDTH],
    "attn_k": [WIDTH, WIDTH],
    "attn_v": [WIDTH, WIDTH],
    "attn_output": [WIDTH, WIDTH],
    "ffn_norm": [WIDTH],
    "ffn_gate": [WIDTH, HIDDEN],
    "ffn_up": [WIDTH, HIDDEN],
    "ffn_down": [HIDDEN, WIDTH],
}
for layer in range(LAYERS):
    shapes |= {f"blk.{layer}.{name}": shape for name, shape in in_each_layer.items()}

head = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(settings))
head += b"".join(string(key) + typed(value) for key, value in settings.items())
data_bytes = 0
for name, shape in shapes.items():
    kind, element_bytes = (FULL, 4) if len(shape) == 1 else (HALF, 2)
    head += string(f"{name}.weight")
    head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, data_bytes)
    data_bytes += element_bytes * math.prod(shape)
with open(sys.argv[1], "wb") as model:
    model.write(head + bytes(-len(head) % ALIGNMENT + data_bytes))
