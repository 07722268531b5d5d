#!/bin/sh
# Makes a password for each database user, once. Each is readable only by the user of the image that needs it.
set -eu
umask 077
cd "$1"

for name in postgres temporal stepwell; do
  if [ ! -s "$name/password" ]; then
    od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$name/new"
    mv "$name/new" "$name/password"
  fi
done
printf '*:*:stepwell:stepwell:%s\n' "$(cat stepwell/password)" >stepwell/pgpass

if [ "$(id -u)" = 0 ]; then
  chown -R 999 postgres
  chown -R 1000 temporal
  chown -R 10001 stepwell
fi
