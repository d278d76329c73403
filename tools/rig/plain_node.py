"""The script that a scientist would write in place of a node, for the benchmark to time.

python plain_node.py PORT MODEL.joblib BROKER_PORT FIELD,FIELD,...
"""

import json
import sys

import joblib
import paho.mqtt.client as mqtt
import serial

port, model_path, broker_port, fields = sys.argv[1:]
names = fields.split(",")
model, target, inputs = joblib.load(model_path)
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", int(broker_port))
client.loop_start()
instrument = serial.serial_for_url(port)
print("open", flush=True)
while True:
    cells = instrument.readline().decode().strip().split(",")
    if len(cells) == len(names):
        record = {names[0]: cells[0]} | dict(zip(names[1:], map(float, cells[1:]), strict=True))
        bias = model.predict([[record[name] for name in inputs]])[0]
        record[target + "_corrected"] = record[target] - bias
        client.publish("plain/latest", json.dumps(record), qos=1)
