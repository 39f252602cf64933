# One proxy with a Badger store. For more than one, use postgres.yaml.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: idempotency
spec:
  # A second replica cannot mount this, so it cannot start.
  accessModes: [ReadWriteOncePod]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: idempotency
data:
  Caddyfile: |
    {
    	idempotency {
    		store badger {
    			path /data/idempotency
    			# Add must_exist here after the first start.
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
  replicas: 1
  strategy:
    type: Recreate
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
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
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
          volumeMounts:
            - name: config
              mountPath: /etc/caddy
            - name: store
              mountPath: /data
      volumes:
        - name: config
          configMap:
            name: idempotency
        - name: store
          persistentVolumeClaim:
            claimName: idempotency
