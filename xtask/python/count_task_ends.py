"""For each cut-off event log that is named, how many whole task ends Spark's own codec gets out of it."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.java_gateway import launch_gateway


def decode(jvm: Any, file: Path) -> bytes:
    name = file.name.removesuffix(".inprogress").partition(".")[2]
    if not name:
        return file.read_bytes()
    codec = jvm.org.apache.spark.io.CompressionCodec.createCodec(jvm.org.apache.spark.SparkConf(), name)
    output = jvm.java.io.ByteArrayOutputStream()
    with contextlib.suppress(Py4JJavaError):
        stream = codec.compressedContinuousInputStream(jvm.java.io.ByteArrayInputStream(file.read_bytes()))
        jvm.org.apache.commons.io.IOUtils.copy(stream, output)
    return bytes(output.toByteArray())


def main() -> None:
    jvm = launch_gateway().jvm  # type: ignore[no-untyped-call]
    texts = (decode(jvm, Path(name)).rpartition(b"\n")[0] for name in sys.argv[1:])
    print(json.dumps([text.count(b'"SparkListenerTaskEnd"') for text in texts]))


if __name__ == "__main__":
    main()
