"""The time and memory of `tmgbook layers` on 1080p video, stage by stage."""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import psutil
from tables import SEEDS, print_header, print_row

from tmgbook import cli, datasets
from tmgbook.media.writing import convert_to_uint8, open_video_writer
from tmgbook.media.yuv import convert_to_bt709

RATE, SIZE = 30, (1920, 1080)
NOISE_SIGMA = 2  # in 8-bit levels. Without it, enlarged frames would be too easy to encode.
STAGES = {
    "reading": "tmgbook.cli.layers:_read_video",
    "fitting": "tmgbook.cli.layers:_fit_model",
    "saving": "tmgbook.results.layers:write_layers",
}


def write_clip(path, seconds):
    """Write `seconds` of two figures and a panning camera to `path`, as a 10 s ping-pong loop."""
    frames = datasets.make_crossing(count=300, pan=0.3, colour=True, random_state=SEEDS[2]).frames
    noise = np.random.default_rng(0).normal(0, NOISE_SIGMA, (7, *SIZE[::-1], 1)).astype(np.int16)
    with open_video_writer(path, preset="veryfast", crf="16") as write_frame:
        for index in range(seconds * RATE):
            frame = cv2.resize(convert_to_uint8(frames[min(index % 598, -index % 598)]), SIZE)
            frame = (frame + noise[index % len(noise)]).clip(0, 255).astype(np.uint8)
            write_frame(convert_to_bt709(frame), index / RATE, 1 / RATE)


def measure_usage():
    """(CPU seconds, resident bytes) of this process and its workers."""
    seconds, size, parent = 0, 0, psutil.Process()
    for process in parent, *parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # with that of its finished children
            size += process.memory_info().rss
    return seconds, size


def add_profiling(name, function):
    """Wrap `function` to print a row `name` with its wall time, CPU time and peak memory."""

    def run_profiled(*arguments):
        rss_samples, done = [], threading.Event()

        def sample_memory():
            while not done.wait(0.1):
                rss_samples.append(measure_usage()[1])

        threading.Thread(target=sample_memory).start()
        start_time, start_cpu_time = time.perf_counter(), measure_usage()[0]
        try:
            return function(*arguments)
        finally:
            done.set()
            costs = time.perf_counter() - start_time, measure_usage()[0] - start_cpu_time
            print_row(name, *costs, f"{max(rss_samples, default=0) / 1e6:.0f}")

    return run_profiled


def profile_command(name, clip, directory):
    def run_command():
        for stage, target in STAGES.items():
            module_name, attribute = target.split(":")
            module = import_module(module_name)  # inside the timed call, as in a real run
            profiled = add_profiling(f"{name}: {stage}", getattr(module, attribute))
            setattr(module, attribute, profiled)
        return cli.main(["layers", clip, "-o", directory, "--force"])

    return add_profiling(f"{name}: in all", run_command)()


def report_full_size():
    print_header(
        "`tmgbook layers` on 1080p", "Clip", "Seconds", "Processor seconds", "Peak megabytes"
    )
    for seconds in 10, 100:
        with tempfile.TemporaryDirectory() as directory:
            write_clip(clip := Path(directory, "clip.mp4"), seconds)
            command = [sys.executable, __file__, f"{seconds} s", clip, Path(directory, "out")]
            output_lines = subprocess.check_output(command, text=True).splitlines()
            print(*(row for row in output_lines if row.startswith("|")), sep="\n", flush=True)


if __name__ == "__main__":  # each clip gets a new process, so that the peak is its own
    sys.exit(profile_command(*sys.argv[1:]))
