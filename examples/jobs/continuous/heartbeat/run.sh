# Runs for as long as the server does, and is restarted if it exits.
set -eu

# errand creates this file to ask for an orderly stop.
seconds=0
until [ -e "$WEBJOBS_SHUTDOWN_FILE" ]; do
	if [ $((seconds % 5)) -eq 0 ]; then
		echo "Alive for $seconds s"
	fi
	sleep 1
	seconds=$((seconds + 1))
done
echo "Asked to stop; goodbye"
