"""Train a dendrite-tree network in your own loop, export it, and prove its Verilog."""

import torch
from torch import nn

import tritree
from tritree.nn import FreeTables, GroupSum, Threshold

STEPS = 600

torch.manual_seed(0)
digits = tritree.load_dataset("digits")
frames, classes = map(torch.from_numpy, digits.split("train"))

model = nn.Sequential(
    Threshold([64, 128, 192]),
    FreeTables(3 * 64, 150, rewire_steps=500, rewire_window=1000),
    FreeTables(150, 110),
    GroupSum(10),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
for _ in range(STEPS):
    batch = torch.randint(len(frames), (256,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(frames[batch]), classes[batch]).backward()
    optimizer.step()
    schedule.step()

network = tritree.export(model, digits.input, digits.labels)
result = tritree.verify(network, digits)
print(f"{result.accuracy:.1%} in RTL, with {result.mismatches} mismatches")
print(f"{tritree.report(network, estimate=True).lut} LUTs, estimated")
