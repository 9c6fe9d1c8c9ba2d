# Declares a probe after the attach, and fires it.

defmodule Shop do
  require Tracetap.Probe, as: Probe

  def run do
    false = Probe.enabled?(:shop, :sold)
    :ok = Probe.fire(:shop, :sold, [raise("computed before the declaration")])
    :ok = Probe.declare(:shop, sold: [item: :text, cents: :integer], unwanted: [])
    true = Probe.enabled?(:shop, :sold)
    :ok = Probe.fire(:shop, :unwanted, [raise("computed though unwanted")])
    for cents <- 1..10, do: :ok = Probe.fire(:shop, :sold, ["thé", cents])
  end
end

Shop.run()

try do
  Tracetap.Probe.declare(:shop, sold: [item: :string])
rescue
  error in ArgumentError -> IO.puts(error.message)
end
