"""Turns recorded traffic, a HAR file or a cassette of VCR.py, into routes."""
