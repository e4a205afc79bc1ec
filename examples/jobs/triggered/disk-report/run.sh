# Runs every ten seconds, as settings.job says.
set -eu

echo "Disk space at ${ERRAND_TICK:-your request}:"
df -h "$WEBJOBS_DATA_PATH"
