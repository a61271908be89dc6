"""Hadoop's own Java client, driven by a JSON array on each line: a method of Client, then its arguments.

It writes files as Spark does, and is the yardstick for what howdah reads.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from py4j.java_gateway import JavaGateway
from py4j.protocol import Py4JJavaError

APPEND_ATTEMPTS = 4
LEASE_RECOVERY_SECONDS = 60


class Client:
    def __init__(self, classpath: str, java_options: list[str]) -> None:
        gateway = JavaGateway.launch_gateway(classpath=classpath, javaopts=java_options, die_on_exit=True)
        self.jvm = gateway.jvm
        self.hadoop = self.jvm.org.apache.hadoop
        self.outputs: dict[str, Any] = {}

    @property
    def fs(self) -> Any:
        return self.hadoop.fs.FileSystem.get(self.hadoop.hdfs.HdfsConfiguration())

    def path(self, path: str) -> Any:
        return self.hadoop.fs.Path(path)

    def login(self, principal: str, keytab: str) -> None:
        self.hadoop.security.UserGroupInformation.loginUserFromKeytab(principal, keytab)

    def flush(self, path: str, local_file: str) -> None:
        """Adds the bytes of a local file, and leaves the HDFS file open."""
        if path not in self.outputs:
            fs, target = self.fs, self.path(path)
            self.outputs[path] = fs.append(target) if fs.exists(target) else fs.create(target)
        self.hadoop.io.IOUtils.copyBytes(self.jvm.java.io.FileInputStream(local_file), self.outputs[path], 65536, False)
        self.outputs[path].hflush()

    def close(self, path: str) -> None:
        self.outputs.pop(path).close()

    def append_with_retries(self, path: str, local_file: str) -> None:
        """Adds the bytes of a local file exactly once, and closes the HDFS file.

        With one replica, Hadoop's client gives up as soon as the DataNode refuses a pipeline, which it may do just
        after a restart or a fail-over. So this recovers the lease, and sends the bytes that did not arrive.
        """
        data = Path(local_file).read_bytes()
        start = self.listed_len(path) if self.fs.exists(self.path(path)) else 0
        for attempt in range(1, APPEND_ATTEMPTS + 1):
            try:
                self.flush(path, local_file)
                return self.close(path)
            except Py4JJavaError as error:
                if attempt == APPEND_ATTEMPTS:
                    raise
                print(error, file=sys.stderr)
            self.outputs.pop(path, None)
            self.recover_lease(path)
            Path(local_file).write_bytes(data[self.listed_len(path) - start :])

    def recover_lease(self, path: str) -> None:
        """Has the NameNode close a file whose writer has failed."""
        deadline = time.monotonic() + LEASE_RECOVERY_SECONDS
        self.fs.recoverLease(self.path(path))
        while not self.fs.isFileClosed(self.path(path)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the lease of {path} was not recovered")
            time.sleep(0.2)

    def rename(self, path: str, new_path: str) -> None:
        self.mkdirs(str(Path(new_path).parent))
        if not self.fs.rename(self.path(path), self.path(new_path)):
            raise FileExistsError(new_path)

    def delete(self, path: str) -> None:
        self.fs.delete(self.path(path), True)

    def mkdirs(self, path: str) -> None:
        self.fs.mkdirs(self.path(path))

    def give(self, path: str, owner: str, mode: str) -> None:
        self.fs.setOwner(self.path(path), owner, None)
        self.fs.setPermission(self.path(path), self.hadoop.fs.permission.FsPermission(mode))

    def mode(self, path: str) -> str:
        return str(self.fs.getFileStatus(self.path(path)).getPermission().toString())

    def listed_len(self, path: str) -> int:
        return int(self.fs.getFileStatus(self.path(path)).getLen())

    def encrypt(self, path: str, key: str) -> None:
        self.fs.createEncryptionZone(self.path(path), key)

    def download(self, path: str, local_dir: str) -> None:
        """Copies every file below a directory, open ones up to their visible length."""
        fs = self.fs
        for status in fs.listStatus(self.path(path)) if fs.exists(self.path(path)) else []:
            name = status.getPath().getName()
            copy = Path(local_dir, name)
            if status.isDirectory():
                self.download(f"{path}/{name}", str(copy))
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                output = self.jvm.java.io.FileOutputStream(str(copy))
                self.hadoop.io.IOUtils.copyBytes(fs.open(status.getPath()), output, 65536, True)


def main() -> None:
    client = Client(sys.argv[1], sys.argv[2:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(client, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
