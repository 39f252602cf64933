# Several proxies on one PostgreSQL. First:
#     kubectl create secret generic idempotency-database --from-literal=url=postgres://…
apiVersion: v1
kind: ConfigMap
metadata:
  name: idempotency
data:
  Caddyfile: |
    {
    	idempotency {
    		store postgres {
    			dsn {env.DATABASE_URL}
    		}
    	}
    }

    :8080 {
    	idempotency {
    		# Only for API keys that never change between tries: a refreshed token would pay twice.
    		credential {header.Authorization}
    	}
    	reverse_proxy ledger:9000 {
    		transport http {
    			keepalive 1s
    		}
    	}
    }
---
apiVersion: v1
kind: Service
metadata:
  name: idempotency
spec:
  selector:
    app: idempotency
  ports:
    - port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: idempotency
spec:
  replicas: 3
  selector:
    matchLabels:
      app: idempotency
  template:
    metadata:
      labels:
        app: idempotency
    spec:
      # Longer than the directive's timeout, 5m by default, so that calls can finish.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
      containers:
        - name: caddy
          image: caddy-idempotency
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            tcpSocket:
              port: http
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: idempotency-database
                  key: url
          volumeMounts:
            - name: config
              mountPath: /etc/caddy
      volumes:
        - name: config
          configMap:
            name: idempotency
