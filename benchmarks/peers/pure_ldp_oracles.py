"""CPU seconds and mean squared error of pure-ldp: pure_ldp_oracles.py METHOD EPSILON DOMAIN VALUES.npy"""

import sys
import time

import numpy as np
from pure_ldp.frequency_oracles import CMSClient, CMSServer, LHClient, LHServer, UEClient, UEServer

method, epsilon, domain = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
values = np.load(sys.argv[4])
if method == "unary":
    client, server = UEClient(epsilon, domain, use_oue=True), UEServer(epsilon, domain, use_oue=True)
elif method == "hashing":
    client, server = LHClient(epsilon, domain, use_olh=True), LHServer(epsilon, domain, use_olh=True)
else:
    server = CMSServer(epsilon, 1024, 1024)
    client = CMSClient(epsilon, server.get_hash_funcs(), 1024)
items = (values + 1).tolist()
start = time.process_time()
for item in items:
    server.aggregate(client.privatise(item))
seconds = time.process_time() - start
estimates = np.array([server.estimate(item, suppress_warnings=True) for item in range(1, domain + 1)])
print(seconds, np.mean((estimates - np.bincount(values, minlength=domain)) ** 2) / values.size)
