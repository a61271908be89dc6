"""For each line that holds a bucket and prefix as JSON, prints the length of every object below it."""

import json
import sys

from pyarrow.fs import FileSelector, S3FileSystem


def main() -> None:
    s3 = S3FileSystem(endpoint_override=sys.argv[1], region="us-east-1")
    for line in sys.stdin:
        objects = s3.get_file_info(FileSelector(json.loads(line), allow_not_found=True))
        print(json.dumps({entry.base_name: entry.size for entry in objects}), flush=True)


if __name__ == "__main__":
    main()
