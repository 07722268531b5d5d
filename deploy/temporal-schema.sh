#!/bin/sh
# Makes Temporal's tables, or brings them up to the version of this image.
set -eu
SQL_PASSWORD=$(cat "$1/temporal/password")
export SQL_PASSWORD

for database in temporal temporal_visibility; do
  set -- temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db "$database"
  "$@" setup-schema -v 0.0
  "$@" update-schema -d "/etc/temporal/schema/postgresql/v12/${database#temporal_}/versioned"
done
