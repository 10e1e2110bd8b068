"""Times one layer of experts in rlbits and in compiled PyTorch, and then a whole decode step, beside their floors.

The targets are for the default model and sizes on a Hopper GPU, and there a missed one makes it exit 1. On the CPU it
only shows that both sides run: --device cpu --model tiny-moe --batches 8 --tokens 64.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import moe_peer
import torch
from curve import measure
from shapes import Shape

MODEL, TOKENS = "qwen3-30b-a3b", 16384
PRECISIONS = ("bf16", "fp8-block")
FLOOR_SHARES = {8: (0.75, 0.65), 64: (0.85, 0.78), 256: (0.80, 0.70)}  # by batch, for each precision
OVER_THE_PEER, FP8_OVER_BF16 = 1.25, 1.15
STEP_BATCH, STEP_CONTEXT, STEP_SHARES = 64, 1024, (0.80, 0.72)


def print_whole_steps(steps: list[dict[str, Any]], layer: moe_peer.Experts) -> bool:
    """Returns whether one missed its target."""
    missed = False
    for step, target in zip(steps, STEP_SHARES, strict=True):
        # The experts that were touched read as one wide MLP would.
        dense = Shape(MODEL, layer.hidden, 48, 32, 4, round(step["experts_touched"] * layer.width), 151936)
        routers = 2 * dense.layers * layer.experts * layer.hidden
        read = dense.decode_bytes(STEP_BATCH, STEP_CONTEXT, step["precision"]) + routers
        floor = 1e3 * read / step["bytes_per_second"]
        missed |= floor / step["ms"] < target
        name = f"A whole decode step, batch {STEP_BATCH}, context {STEP_CONTEXT:,}, `{step['precision']}`"
        print(f"| {name} | {step['ms']:.2f} | {floor:.2f} | {floor / step['ms']:.0%} | | | {target:.0%} of the floor |")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--batches", type=int, nargs="+", default=list(FLOOR_SHARES), help="of decoding")
    parser.add_argument("--tokens", type=int, default=TOKENS, help="of training")
    parser.add_argument("--bin", type=Path, default=Path(__file__).parents[2] / "build" / "bin")
    args = parser.parse_args()
    points = [f"decode:{precision}:{batch}" for batch in args.batches for precision in PRECISIONS]
    points += [f"train:{precision}:{args.tokens}" for precision in PRECISIONS]
    command = [args.bin / "rlbits-expert-bench", args.device, args.model, *points]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr)
    ours: dict[str, Any] = {line["point"]: line for line in map(json.loads, run.stdout.splitlines())}
    first = ours[points[0]]
    shape = moe_peer.Experts(first["hidden"], first["experts"], first["active"], first["width"], args.device)
    on_gpu = args.device == "cuda"
    judged = on_gpu and args.model == MODEL
    # Before the peer takes any of the card's memory.
    steps = judged and measure(args.bin / "rlbits-decode-bench", [MODEL], PRECISIONS, [f"{STEP_BATCH}:{STEP_CONTEXT}"])

    print(f"One layer of {args.model} on {first['device']}, PyTorch {torch.__version__}\n")
    print("| Work | rlbits, ms | Floor, ms | Floor's share | Peer, ms | Ratio | Target |\n" + "|---" * 7 + "|")
    missed = False
    for batch in args.batches:
        for precision, target in zip(PRECISIONS, FLOOR_SHARES.get(batch, (0, 0)), strict=True):
            row = ours[f"decode:{precision}:{batch}"]
            floor = 1e3 * row["bytes"] / row["bytes_per_second"]
            share, fp8 = floor / row["ms"], precision != "bf16"
            # PyTorch has no grouped FP8 matmul for the CPU.
            peer = moe_peer.decode(shape, batch, fp8) if on_gpu or not fp8 else None
            missed |= judged and share < target
            cells = [f"Decode, batch {batch}, `{precision}`", f"{row['ms']:.3f}", f"{floor:.3f}", f"{share:.0%}"]
            cells += [f"{peer:.3f}", f"{peer / row['ms']:.2f}"] if peer else ["", ""]
            print("|", " | ".join([*cells, f"{target:.0%} of the floor" if target else ""]), "|", flush=True)

    bf16, fp8_ms = (ours[f"train:{precision}:{args.tokens}"]["ms"] for precision in PRECISIONS)
    for precision, took, other, target, whose in [
        ("bf16", bf16, moe_peer.train(shape, args.tokens), OVER_THE_PEER, "the peer"),
        ("fp8-block", fp8_ms, bf16, FP8_OVER_BF16, "our BF16"),
    ]:
        missed |= judged and args.tokens == TOKENS and other / took < target
        name = f"Forward and backward, {args.tokens:,} tokens, `{precision}`"
        print(f"| {name} | {took:.3f} | | | {other:.3f} | {other / took:.2f} | {target} times {whose} |")
    if steps:
        missed |= print_whole_steps(steps, shape)
    print("\nThe floor reads the experts that the batch touched. The peer's FP8 has one scale per row.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
