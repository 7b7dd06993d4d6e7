"""Telling people. A message commits with its cause, and is delivered afterwards."""
