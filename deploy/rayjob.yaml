# kubectl apply --filename deploy/rayjob.yaml
# It needs the KubeRay operator, the image of deploy/Dockerfile, and a volume claim for the results.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: orec-sim
spec:
  entrypoint: orec-sim run demo --orderings 1000 --out /results/demo
  backoffLimit: 2  # a further try goes on from the runs that are finished
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head's cores hand out jobs and write results
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: head
              image: &image orec-sim:latest  # the name under which you pushed it
              env: &environment
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              resources:
                limits: {cpu: "4", memory: 12Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim:
                claimName: orec-sim-results
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *environment
                resources:
                  limits: {cpu: "8", memory: 12Gi}
