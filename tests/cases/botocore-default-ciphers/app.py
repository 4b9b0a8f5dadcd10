import os

import boto3
from botocore.config import Config

s3 = boto3.client(
    "s3",
    endpoint_url=os.environ["TLSLAB_URL"],
    region_name="us-east-1",
    aws_access_key_id="example",
    aws_secret_access_key="example",
    config=Config(s3={"addressing_style": "path"}),
)
print(len(s3.get_object(Bucket="bytes", Key="1000")["Body"].read()))
