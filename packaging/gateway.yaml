# /usr/share/doc/twoway/gateway.yaml lists every setting. After a change: systemctl restart twoway

data: /var/lib/twoway

audit:
  file: /var/log/twoway/audit.log

# Both ports listen only on loopback until they get addresses such as :8443 and :8883.
# The user twoway must be able to read the key. After a renewal: systemctl reload twoway
http:
  addr: 127.0.0.1:8080
  # tls: {cert: /etc/twoway/cert.pem, key: /etc/twoway/key.pem}

mqtt:
  addr: 127.0.0.1:1883
  # tls: {cert: /etc/twoway/cert.pem, key: /etc/twoway/key.pem}
