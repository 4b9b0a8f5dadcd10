import os
from concurrent.futures import ThreadPoolExecutor

import boto3
from botocore.config import Config

s3 = boto3.client(
    "s3",
    endpoint_url=os.environ["TLSLAB_URL"],
    region_name="us-east-1",
    aws_access_key_id="example",
    aws_secret_access_key="example",
    config=Config(s3={"addressing_style": "path"}, retries={"max_attempts": 2}),
)


def download(key):
    return len(s3.get_object(Bucket="delay", Key=key)["Body"].read())


with ThreadPoolExecutor(max_workers=30) as pool:
    for batch in range(4):
        print(sum(pool.map(download, ["0.5"] * 30)))
