"""The same requests, in a program that imported requests before anything patched."""

import requests

import blog
