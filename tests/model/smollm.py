"""SmolLM2-135M-Instruct, converted for llama.cpp and served on loopback."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx2
import numpy as np
from huggingface_hub import snapshot_download

from matins.embedded.install import fetch
from matins.embedded.servers import free_port
from matins.processes import Child
from tests.support.waiting import wait_for

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2048
# The model's own chat template drops tools. This one shows the last skill as its example call.
TEMPLATE = Path(__file__).with_name("tools.jinja")


def tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16"
            first, last = (start + offset for offset in entry["data_offsets"])
            # A bfloat16 is the top half of a float32.
            halves = np.frombuffer(data[first:last], np.uint16).astype(np.uint32)
            yield name, (halves << 16).view(np.float32).reshape(entry["shape"])


def interleaved(weights, heads):
    """llama.cpp rotates neighbouring pairs, where Transformers rotates the two halves of a head."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def convert(source, target):
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(draft := target.with_suffix(".partial"), "llama")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(vocabulary)
    out.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in vocabulary])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(source / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            weights = interleaved(weights, count)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else None
        data = gguf.quantize(weights, kind) if kind else weights
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    draft.rename(target)


@contextmanager
def serve(log_file):
    prefix = fetch("llama-cpp", ["llama.cpp * cpu*"])
    if not (model := prefix / "smollm2-135m.gguf").exists():
        wanted = ["config.json", "tokenizer.json", "model.safetensors"]
        convert(Path(snapshot_download(REPOSITORY, allow_patterns=wanted)), model)
    port = free_port()
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        str(CONTEXT),
        "-t",
        "1",
        "-np",
        "1",
    ]
    options += ["--jinja", "--chat-template-file", TEMPLATE, "-m", model]
    with log_file.open("wb") as log:
        server = Child(
            [prefix / "bin/llama-server", *options], stdout=log, stderr=subprocess.STDOUT
        )

    def healthy():
        assert server.alive, log_file.read_text()
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx2.TransportError:
            return False

    try:
        wait_for(healthy, log_file.read_text)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
