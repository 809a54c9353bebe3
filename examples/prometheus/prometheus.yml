# Scrapes a job that was started as
#     floodline run --listen 127.0.0.1:9753 -- python train.py
# or a recording that `floodline serve --listen 127.0.0.1:9753` shows.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: floodline
    static_configs:
      - targets: ["127.0.0.1:9753"]
    # On any address but loopback, floodline asks for its token:
    # authorization:
    #   credentials_file: /path/to/token
