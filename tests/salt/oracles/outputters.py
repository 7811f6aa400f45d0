"""Reads cases as msgpack and writes what Salt's `display_output` prints for each, as msgpack."""

import contextlib
import copy
import io
import logging
import sys

import msgpack
import salt.config
import salt.loader
import salt.output
import salt.payload
import yaml

# Salt loads its outputters anew for each call, which is slow. Only these first cases pay for that.
UNCACHED = 30


def cache_outputters(opts: dict) -> None:
    loader = salt.loader.outputters(opts)
    names = "nested highstate json yaml txt raw newline_values_only quiet no_return pprint".split()
    functions = {name: loader[name].func for name in names if name in loader}

    def outputters(opts: dict) -> dict:
        for function in functions.values():
            function.__globals__["__opts__"] = opts
        return functions

    salt.loader.outputters = outputters


def highstate_fails(data: object, opts: dict) -> bool:
    try:
        salt.output.get_printout("highstate", opts)(copy.deepcopy(data)).rstrip()
    except Exception:
        return True
    return False


def answer(case: dict, defaults: dict) -> dict:
    opts = {**defaults, **case["settings"]}
    fell_back = case["out"] == "highstate" and highstate_fails(case["data"], opts)
    stdout = io.StringIO()
    try:
        with contextlib.redirect_stdout(stdout):
            salt.output.display_output(case["data"], case["out"], opts, _retcode=case["retcode"])
    except (IndexError, ValueError):
        return {"crashed": True}
    printed = stdout.getvalue()
    same_yaml = case["out"] == "yaml" and printed != case["ours"] and reads_alike(printed, case["ours"])
    return {"printed": printed, "fell_back": fell_back, "same_yaml": same_yaml}


def reads_alike(left: str, right: str) -> bool:
    try:
        return repr(yaml.load(left, yaml.CSafeLoader)) == repr(yaml.load(right, yaml.CSafeLoader))
    except yaml.YAMLError:
        return False


def main() -> None:
    logging.disable(logging.CRITICAL)
    defaults = {**salt.config.DEFAULT_MASTER_OPTS, "extension_modules": ""}
    with open(sys.argv[1], "rb") as file:
        # As the `salt` command decodes an event.
        cases = salt.payload.loads(file.read(), encoding="utf-8")
    answers = [answer(case, defaults) for case in cases[:UNCACHED]]
    cache_outputters(defaults)
    answers += [answer(case, defaults) for case in cases[UNCACHED:]]
    sys.stdout.buffer.write(msgpack.packb(answers))


if __name__ == "__main__":
    main()
