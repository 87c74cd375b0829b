import java.io.IOException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.OutputCommitter;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.mapreduce.lib.output.PathOutputCommitter;
import org.apache.hadoop.mapreduce.lib.output.PathOutputCommitterFactory;
import org.apache.spark.internal.io.FileNameSpec;
import org.apache.spark.internal.io.HadoopMapReduceCommitProtocol;
import scala.Option;

/** Lets Spark use S3A's committers. A cluster has spark-hadoop-cloud for that, which PySpark lacks. */
public class PathCommitProtocol extends HadoopMapReduceCommitProtocol {
    private final String destination;
    private transient Path workFolder;

    public PathCommitProtocol(String jobId, String destination, boolean replacesPartitions) {
        super(jobId, destination, replacesPartitions);
        this.destination = destination;
    }

    public OutputCommitter setupCommitter(TaskAttemptContext task) {
        try {
            PathOutputCommitter made = PathOutputCommitterFactory.createCommitter(new Path(destination), task);
            workFolder = made.getWorkPath();
            return made;
        } catch (IOException error) {
            throw new RuntimeException(error);
        }
    }

    public String newTaskTempFile(TaskAttemptContext task, Option partition, FileNameSpec name) {
        Path folder = partition.isDefined() ? new Path(workFolder, (String) partition.get()) : workFolder;
        return new Path(folder, getFilename(task, name)).toString();
    }
}
