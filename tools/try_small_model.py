"""Runs examples/classify.yaml against a real model on this machine: SmolLM2-135M-Instruct, served by llama.cpp.

Usage: uv run --with gguf --with huggingface-hub python tools/try_small_model.py

It uses `llama-server` from PATH, or installs conda-forge's llama.cpp (about 1 GB). That and the model (270 MB) are
kept in the user's cache. A model this small shows that the parts fit, not that an answer is good.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gguf
import httpx2
import numpy
from huggingface_hub import hf_hub_download
from platformdirs import user_cache_path
from rattler import VirtualPackage, install, solve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = user_cache_path("stepwell") / "small-model"
EXAMPLE = Path(__file__).parent.parent / "examples" / "classify.yaml"


def llama_server() -> str:
    program = CACHE / "llama.cpp" / "bin" / "llama-server"
    if on_path := shutil.which(program.name):
        return on_path

    async def fetch() -> None:
        records = await solve(["conda-forge"], ["llama.cpp * cpu*"], virtual_packages=VirtualPackage.detect())
        await install(records, program.parents[1])

    if not program.exists():
        asyncio.run(fetch())
    return str(program)


def published(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def converted_model() -> Path:
    file, draft = CACHE / "model.gguf", CACHE / "model.draft"
    if file.exists():
        return file
    config = json.loads(published("config.json").read_text())
    writer = gguf.GGUFWriter(draft, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, config)
    add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return draft.replace(file)


def add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    tokenizer = json.loads(published("tokenizer.json").read_text())
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(published("tokenizer_config.json").read_text())["chat_template"])


def add_weights(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    """Read by hand, since numpy has no bfloat16: that is the upper half of a float32."""
    data = memoryview(published("model.safetensors").read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, about in json.loads(bytes(data[8:start])).items():
        if name == "__metadata__":
            continue
        first, last = (start + offset for offset in about["data_offsets"])
        halves = numpy.frombuffer(data[first:last], numpy.uint16)
        weights = (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(about["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where these weights pair its two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = numpy.float16 if weights.ndim == 2 else numpy.float32
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights.astype(kind))


def wait_until_ready(server: subprocess.Popen[bytes], url: str) -> None:
    while server.poll() is None:
        with suppress(httpx2.TransportError):
            if httpx2.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.2)
    sys.exit(f"llama-server has stopped. See {CACHE / 'server.log'}.")


def run_example(url: str, folder: Path) -> int:
    agent = {"model": "openai-chat:smollm2", "baseUrl": f"{url}/v1", "nativeOutput": True, "temperature": 0}
    agent |= {"maxOutputTokens": 100, "price": {"inputPerMTok": 0, "outputPerMTok": 0}}
    (folder / "agent.json").write_text(json.dumps(agent))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("STEPWELL_", "TEMPORAL_"))}
    env["STEPWELL_HOME"] = str(folder / "home")
    subprocess.run(["stepwell", "agents", "set", "small", "--file", folder / "agent.json"], env=env, check=True)
    return subprocess.run(["stepwell", "run", EXAMPLE, "-i", "agent=small", "--verbose"], env=env).returncode


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    command = [llama_server(), "--model", str(converted_model()), "--threads", "1", "--ctx-size", "2048"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (CACHE / "server.log").open("wb") as log, tempfile.TemporaryDirectory() as folder:
        server = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], stdout=log, stderr=log)
        try:
            wait_until_ready(server, url := f"http://127.0.0.1:{port}")
            return run_example(url, Path(folder))
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    sys.exit(main())
