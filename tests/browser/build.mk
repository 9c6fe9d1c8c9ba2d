# The HTML report's page, and the scripts that test it.

.PHONY: page-lint

lint: page-lint

page-lint:
	$(CACHE)/biome/bin/biome ci --error-on-warnings
