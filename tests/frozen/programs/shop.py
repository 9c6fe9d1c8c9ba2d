import tracetap

sold = tracetap.Probe("shop", "sold", item=str, price=int)
assert not sold.enabled() and issubclass(tracetap.Error, Exception)

with tracetap.attach(
    "shop:::sold | counter by=args.item", duration=600, max_events=100, bufsize="1m"
) as tracer:
    sold.fire("tea", 3)
    sold.fire("tea", 4)
    [row] = tracer.read(reset=True)
    assert isinstance(tracer, tracetap.Tracer) and tracer.summary().stopped is None

assert isinstance(row, tracetap.Row) and row.estimate is None and row.value is None
for name, item in row.key.items():
    print(f"{row.table} {name}={item} {row.count}")

summary = tracer.detach()
assert isinstance(summary, tracetap.Summary) and summary.warnings == tracer.read() == []
print(f"{summary.offered} offered, {summary.dropped} dropped, {summary.errors} errors, {summary.stopped}")
