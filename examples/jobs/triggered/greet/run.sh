# Has no schedule. Run it from the dashboard, or with: errand scripts run greet -- Ada
set -eu

echo "Hello, ${1:-world}!"

# The data folder outlasts runs and deploys.
echo "$WEBJOBS_RUN_ID" >> "$WEBJOBS_DATA_PATH/runs"
echo "Greetings so far: $(grep -c . "$WEBJOBS_DATA_PATH/runs")"
