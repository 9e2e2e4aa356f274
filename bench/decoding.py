"""Times a step of the published GPT-2 with its cache in place: `python -m bench.decoding [PAST]...`"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import tenfold
from bench import report
from bench.accuracy import check_outputs
from bench.engines import Settings, load_onnxruntime
from bench.published import Published
from bench.race import ROUND_SECONDS, pause_until_idle, time_calls
from bench.workloads import Array, Feed


def step_from(cache: tenfold.Cache, past: int, feed: Feed) -> list[Array]:
    cache.truncate(past)
    return list(cache.run(feed).values())


def take_turns(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    def turn(call: Callable[[], object]) -> float:
        pause_until_idle()
        call()
        return time_calls(call, ROUND_SECONDS, group=1)

    times = [[turn(call) for call in calls] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.decoding", description=__doc__)
    parser.add_argument("pasts", nargs="*", type=int, default=[16, 1000], help="default: 16 1000")
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    parser.add_argument("--rounds", type=int, default=11, metavar="N", help="default: 11")
    args = parser.parse_args()

    case = Published("gpt2")
    kept, plain = (tenfold.compile(case.model_path, threads=args.threads, kv_cache=x) for x in (True, False))
    assert isinstance(kept, tenfold.Model)
    print(f"{report.hardware()}.\nMilliseconds a step on {args.threads} threads.\n")
    print("| past | Tenfold with `kv_cache` | Tenfold without | ONNX Runtime |\n|--:|--:|--:|--:|")
    for past in args.pasts:
        feed, cache = case.workload.feed({"batch": 1, "sequence": 1, "past": past}), kept.new_cache()
        cache.write({x.name: feed[x.name] for x in kept.cached})
        step = partial(step_from, cache, past, {"input_ids": feed["input_ids"]})
        theirs = load_onnxruntime(case, feed, Settings(args.threads))
        check_outputs(step(), theirs.outputs()[:1])
        times = take_turns([step, partial(plain.run, feed), theirs.call], args.rounds)
        print(f"| {past:,} | {' | '.join(f'{seconds * 1e3:.1f}' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    main()
