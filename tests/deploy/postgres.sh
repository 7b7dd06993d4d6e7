#!/bin/sh -e
# The entry point of a stand-in for postgres:18. It reads the same variables, and keeps its data
# in the same folder.
export PGDATA=/var/lib/postgresql/18/docker
as_nobody="setpriv --reuid=nobody --regid=nogroup --clear-groups"
if [ ! -d $PGDATA ]; then
    install --directory --owner=nobody $PGDATA
    echo "${POSTGRES_PASSWORD:?}" > /tmp/password
    $as_nobody initdb --username="$POSTGRES_USER" --pwfile=/tmp/password --encoding=UTF8 --no-sync
    echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
    echo "CREATE DATABASE $POSTGRES_USER" | $as_nobody postgres --single postgres
fi
exec $as_nobody postgres -c listen_addresses='*'
