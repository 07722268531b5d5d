#!/bin/sh
# Gives Stepwell and Temporal a user and databases of their own, which the other cannot open. Safe to repeat.
set -eu
cd "$1"
PGPASSWORD=$(cat postgres/password)
export PGPASSWORD

for database in stepwell temporal temporal_visibility; do
  owner=${database%_visibility}
  psql --quiet --no-psqlrc --dbname postgres --set ON_ERROR_STOP=1 <<SQL
SELECT 'CREATE ROLE $owner LOGIN' WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = '$owner') \gexec
\set password \`cat $owner/password\`
ALTER ROLE $owner PASSWORD :'password';
SELECT 'CREATE DATABASE $database OWNER $owner'
  WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '$database') \gexec
REVOKE ALL ON DATABASE $database FROM PUBLIC;
SQL
done
