"""A real model runs the loop: SmolLM2 under llama.cpp proposes every trial of a golf campaign.

    pip install -e '.[small-model]'     # and put llama.cpp's llama-server on PATH
    python benchmarks/small_model.py [--size 135M] [--trials 20] [--api responses] [--mode tools] [--folder DIR]

It prints the share of usable proposals and the certificate. Other options go to `trialforge run`.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import numpy as np
import yaml
from huggingface_hub import snapshot_download

GOLF = Path(__file__).parents[1] / "tasks" / "golf"
TRIALFORGE = str(Path(sys.executable).with_name("trialforge"))
START_SECONDS = 300
RESULTS = (
    """select count(*) as proposals, count(score) as scored, count(*) filter (status = 'keep') as kept,
        round(avg((coalesce(failure_label, '') not in
            ('no_edit', 'duplicate', 'illegal_edit', 'preflight_crash'))::int), 2) as usable_share
    from trials where campaign = '{campaign}' and kind = 'proposal' and status != 'pending'""",
    """select coalesce(failure_label, status) as outcome, count(*) as trials
    from trials where campaign = '{campaign}' and kind = 'proposal' group by all order by 2 desc""",
    """select count(*) as requests, sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens
    from model_calls where campaign = '{campaign}'""",
    "select head, split, seeds, gain, low, high, verdict from certificates where campaign = '{campaign}'",
)


def tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """A safetensors file of bfloat16, which numpy lacks: each is the upper half of a float32."""
    data = np.memmap(path, np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            if entry["dtype"] != "BF16":
                sys.exit(f"{path}: {name} is {entry['dtype']}, and only BF16 can be converted")
            low, high = entry["data_offsets"]
            halves = np.array(data[start + low : start + high]).view(np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def convert(source: Path, target: Path) -> None:
    """Write a Llama checkpoint as an 8-bit GGUF file."""
    config, tokenizer, chat = (
        json.loads((source / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(target.with_suffix(".partial"), "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weight in tensors(source / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not a head's two halves
            weight = (
                weight.reshape(-1, 2, head_size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
            )
        kind = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        stored_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(stored_name, gguf.quantize(weight, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    target.with_suffix(".partial").rename(target)


def fetch(name: str, folder: Path) -> Path:
    model = folder / f"{name}.gguf"
    if not model.exists():
        files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        snapshot_download(f"HuggingFaceTB/{name}", local_dir=folder / name, allow_patterns=files)
        convert(folder / name, model)
    return model


@contextmanager
def serving(model: Path, threads: int) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size 4096 --parallel 1 --threads {threads} --offline"
    log = model.with_suffix(".log")
    with log.open("w") as output:
        server = subprocess.Popen(
            ["llama-server", "-m", model, *options.split()], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready(f"http://127.0.0.1:{port}/health"):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"llama-server did not start; see {log}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def is_ready(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(url, timeout=5):
        return True
    return False


def write_task(folder: Path, model: str, url: str, api: str, mode: str, timeout: str | None) -> Path:
    shutil.copytree(GOLF, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    task = yaml.safe_load((GOLF / "task.yaml").read_bytes())
    task.pop("knowledge", None)  # it would crowd the trials out of so short a brief
    if timeout:
        task["stages"]["run"]["timeout"] = task["stages"]["predict"]["timeout"] = timeout
    specialist = {"name": "small", "kind": "llm", "model": model, "base_url": url, "api": api, "mode": mode}
    specialist |= {"brief_tokens": 1000, "reply_tokens": 200}
    task["specialists"] = [specialist]
    (folder / "task.yaml").write_text(yaml.safe_dump(task, sort_keys=False))
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=["360M", "135M"], default="360M")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--api", choices=["auto", "responses", "chat"], default="auto")
    parser.add_argument("--mode", choices=["schema", "reply", "tools"], default="schema")
    parser.add_argument("--timeout", help="golf's limit for run and for predict, on a busy machine: 60s")
    parser.add_argument("--threads", type=int, default=max(1, (os.cpu_count() or 1) - 1), help="the model's")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "trialforge-small-model"))
    options, passed_on = parser.parse_known_args()
    if not shutil.which("llama-server"):
        sys.exit("llama-server is not on PATH; install llama.cpp, for instance from conda-forge")

    name = f"SmolLM2-{options.size}-Instruct"
    campaign = f"small-{options.size}-{time.strftime('%m%d-%H%M%S')}"
    options.folder.mkdir(parents=True, exist_ok=True)
    with serving(fetch(name, options.folder), options.threads) as url:
        task = write_task(options.folder / "golf", name, url, options.api, options.mode, options.timeout)
        run = ["run", str(task), "--campaign", campaign, "--trials", str(options.trials), "--slots", "1"]
        status = subprocess.call([TRIALFORGE, *run, *passed_on])
    for query in RESULTS:
        status = subprocess.call([TRIALFORGE, "sql", query.format(campaign=campaign)]) or status
    return status


if __name__ == "__main__":
    sys.exit(main())
