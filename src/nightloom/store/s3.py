"""A store in an S3 bucket."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions as aws
from botocore.config import Config

from nightloom.errors import BadInput, NightloomError, StoreError
from nightloom.store.base import StoredObject

PARALLEL_READS = 8
KEYS_PER_DELETE = 1000
REFUSED_CREDENTIALS = {
    "AccessDenied",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "SignatureDoesNotMatch",
}
BAD_SETTINGS = (
    aws.NoCredentialsError,
    aws.PartialCredentialsError,
    aws.ParamValidationError,
    aws.ProfileNotFound,
    ValueError,
)


class S3Store:
    is_remote = True

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self._bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        # boto3 doubles its wait from 50 ms, so it takes twelve tries to outlast a server's restart.
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 12},
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=64,
            request_checksum_calculation="when_required",  # Some compatible stores refuse them.
        )
        with self._explaining("open"):
            self._client = boto3.Session().client("s3", config=config)

    def read(self, key: str) -> bytes | None:
        with self._explaining(f"read {key} in"):
            try:
                return self._client.get_object(**self._address(key))["Body"].read()
            except self._client.exceptions.NoSuchKey:
                return None

    def read_many(self, keys: Iterable[str]) -> list[bytes | None]:
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            return list(pool.map(self.read, keys))

    def create(self, key: str, data: bytes) -> bool:
        with self._explaining(f"write {key} to"):
            while True:
                try:
                    self._client.put_object(**self._address(key), Body=data, IfNoneMatch="*")
                    return True
                except aws.ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        return False
                    # S3 answers a race that is still undecided with 409, and asks for a retry.
                    if _code(error) != "ConditionalRequestConflict":
                        raise

    def write(self, key: str, data: bytes) -> None:
        with self._explaining(f"write {key} to"):
            self._client.put_object(**self._address(key), Body=data)

    def scan(self, folder: str, after: str = "") -> list[StoredObject]:
        start: dict[str, Any] = {"StartAfter": self._prefix + after} if after else {}
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/", **start
        )
        with self._explaining(f"list {folder} in"):
            return [
                StoredObject(
                    item["Key"].removeprefix(self._prefix),
                    item["Size"],
                    item["LastModified"].timestamp(),
                )
                for page in pages
                for item in page.get("Contents", [])
            ]

    def delete(self, keys: Iterable[str]) -> None:
        objects: list[Any] = [{"Key": self._prefix + key} for key in keys]
        for start in range(0, len(objects), KEYS_PER_DELETE):
            with self._explaining("delete from"):
                answer = self._client.delete_objects(
                    Bucket=self._bucket,
                    Delete={"Objects": objects[start : start + KEYS_PER_DELETE], "Quiet": True},
                )
            for kept in answer.get("Errors", []):
                raise StoreError(f"Cannot delete {kept['Key']} in {self.location}: {kept['Code']}.")

    def _address(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except (aws.BotoCoreError, aws.ClientError, ValueError) as error:
            raise self._explain(action, error) from error

    def _explain(self, action: str, error: Exception) -> NightloomError:
        if _code(error) == "NoSuchBucket":
            return BadInput(
                f"The bucket {self._bucket} does not exist: create it, or correct NIGHTLOOM_STORE."
            )
        cause = f"Cannot {action} {self.location} ({str(error).splitlines()[0]})"
        if isinstance(error, BAD_SETTINGS) or _code(error) in REFUSED_CREDENTIALS:
            return BadInput(f"{cause}: check NIGHTLOOM_STORE and the AWS_* variables.")
        return StoreError(f"{cause}: try again when the store is back.")


def _code(error: Exception) -> str:
    return error.response["Error"].get("Code", "") if isinstance(error, aws.ClientError) else ""
