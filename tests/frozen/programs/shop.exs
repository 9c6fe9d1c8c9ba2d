require Tracetap.Probe, as: Probe

:ok = Probe.declare(:shop, sold: [item: :text, price: :integer])
false = Probe.enabled?(:shop, :sold)
{:ok, tracer} = Tracetap.attach("shop:::sold | counter by=args.item", duration: 600_000, max_events: 100)
for price <- [3, 4], do: :ok = Probe.fire(:shop, :sold, ["tea", price])
{:ok, [row]} = Tracetap.read(tracer, reset: true)
for {name, item} <- row.key, do: IO.puts("#{row.table} #{name}=#{item} #{row.count}")
{:ok, %{warnings: [], rows: []} = summary} = Tracetap.detach(tracer)
IO.puts("#{summary.offered} offered, #{summary.dropped} dropped, #{summary.errors} errors, #{summary.stopped}")
