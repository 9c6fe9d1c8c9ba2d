"""Traces itself, and says what it counted and where the package is."""

import json

import tracetap

with tracetap.attach("python:json:dumps:function-entry | sampler every=2 | counter") as tracer:
    for number in range(6):
        json.dumps(number)
    print([row.count for row in tracer.read()], tracetap.__file__)
