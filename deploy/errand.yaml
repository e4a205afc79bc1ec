# The config file of errand.service. docs/serve.md has every key.
# Keep all settings here, passwords too: commands such as doctor and backup read
# this file, but not errand.env.
store: /var/lib/errand/errand.db
listen: 127.0.0.1:7087
jobs: /etc/errand/jobs
