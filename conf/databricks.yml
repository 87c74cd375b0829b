# A Databricks bundle: a serverless job that evaluates a catalog table of predictions and stores the choice.
# It has not run on Databricks itself; docs/databricks.md says what was tested. Deploy from this folder.
bundle:
  name: spark-eval

variables:
  input_table:
    description: The predictions, with the columns that flights.yaml names
    default: main.default.flights
  output_path:
    description: The folder of runs, in a volume
    default: /Volumes/main/default/spark_eval/runs
  output_table:
    description: How the result tables' names begin
    default: main.default.flights_eval

# The wheel is built outside this folder, so the workspace gets the whole repository.
sync:
  paths: [..]

artifacts:
  spark_eval:
    type: whl
    path: ..
    build: make dist
    files:
      - source: ../dist/databricks/*.whl

resources:
  jobs:
    choose_model:
      name: spark-eval choose_model
      environments:
        - environment_key: default
          spec:
            environment_version: "3"
            dependencies:
              - ../dist/databricks/*.whl
      tasks:
        - task_key: evaluate
          environment_key: default
          max_retries: 1
          python_wheel_task:
            package_name: spark_eval
            entry_point: spark-eval
            parameters:
              - evaluate
              - --config=${workspace.file_path}/conf/flights.yaml
              - --set=input.table=${var.input_table}
              - --set=output.path=${var.output_path}
              - --set=output.table=${var.output_table}
              # A retry has the same id, and so replaces its earlier attempt.
              - --run-id={{job.run_id}}

targets:
  dev:
    default: true
    mode: development
