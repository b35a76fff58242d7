"""MinIO: an S3 server that honours conditional writes."""

from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

from tests.support.services.processes import HOST, new_site
from tests.support.services.programs import program

ACCESS_KEY, SECRET_KEY, REGION = "minio-test-user", "minio-test-password", "us-east-1"


@dataclass(frozen=True)
class Minio:
    url: str

    @property
    def environment(self):
        """The variables that point boto3 here."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self):
        import boto3  # Every run of pytest loads this module, and most never get here.

        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION)
        return session.client("s3", endpoint_url=self.url)

    def create_bucket(self):
        name = f"test-{uuid4().hex}"
        self.client().create_bucket(Bucket=name)
        return name


@contextmanager
def running_minio():
    with new_site() as site:
        command = [program("minio"), "server", "--address", f"{HOST}:{site.port}", "data"]
        env = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
        }
        with site.serving(command, lambda: site.answers("/minio/health/cluster"), env):
            yield Minio(site.url)
