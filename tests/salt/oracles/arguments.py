"""Reads cases as JSON lines and prints what Salt's own parser sends for each, as msgpack in hex."""

import json
import sys

import salt.payload
import salt.utils.args


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as cases:
        for line in cases:
            words, no_parse = json.loads(line)
            sent = salt.utils.args.parse_input(words, no_parse=no_parse)
            print(salt.payload.dumps(sent).hex())


if __name__ == "__main__":
    main()
