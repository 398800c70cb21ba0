"""Writes keys and values with Confluent's own serializers, which register their schemas.

    serialize.py REGISTRY TOPIC < jobs.json

A job has a `side` (key or value), a `format`, a `schema`, its `references` by name, and the `data`. One for Protobuf
names its `message`. With `in_header`, the schema's id goes there. Prints a line for each: its bytes and its headers.
"""

import base64
import json
import sys
import tempfile
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc


def python_value(members):
    """What JSON cannot hold is written as {"$decimal": text} or {"$bytes": base64}."""
    if "$decimal" in members:
        return Decimal(members["$decimal"])
    if "$bytes" in members:
        return base64.b64decode(members["$bytes"])
    return members


def avro(job, registry, settings):
    references = []
    for name, text in job.get("references", {}).items():
        registry.register_schema(name, Schema(text, "AVRO"))
        references.append(SchemaReference(name, name, registry.get_latest_version(name).version))
    return AvroSerializer(registry, Schema(job["schema"], "AVRO", references), conf=settings), job["data"]


def protobuf(job, registry, settings):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"main.proto": job["schema"], **job.get("references", {})}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        compiled = Path(folder, "set.pb")
        roots = [folder, files("grpc_tools") / "_proto", Path(str(files("grpc_tools"))).parent]
        options = [f"-I{root}" for root in roots] + ["--include_imports", f"-o{compiled}"]
        if protoc.main(["protoc", *options, "main.proto"]) != 0:
            sys.exit("the schema does not compile")
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
            pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName(job["message"]))
    return ProtobufSerializer(message, registry, settings), json_format.ParseDict(job["data"], message())


def json_schema(job, registry, settings):
    return JSONSerializer(job["schema"], registry, conf=settings), job["data"]


def text(data):
    return base64.b64encode(data).decode()


def main(url, topic):
    registry = SchemaRegistryClient({"url": url})
    for job in json.load(sys.stdin, object_hook=python_value):
        settings = {"schema.id.serializer": header_schema_id_serializer} if job.get("in_header") else {}
        prepare = {"avro": avro, "protobuf": protobuf, "json": json_schema}[job["format"]]
        serializer, data = prepare(job, registry, settings)
        context = SerializationContext(f"{topic}-{job['format']}", job.get("side", "value"), {})
        written = serializer(data, context)
        print(json.dumps([text(written), {name: text(value) for name, value in context.headers.items()}]))


if __name__ == "__main__":
    main(*sys.argv[1:])
