import java.io.File;
import java.nio.file.Files;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.logaggregation.AggregatedLogFormat.LogKey;
import org.apache.hadoop.yarn.logaggregation.AggregatedLogFormat.LogValue;
import org.apache.hadoop.yarn.logaggregation.filecontroller.*;

/**
 * Writes one application's aggregated logs with the classes that a NodeManager uses, as test data for the crate
 * container-logs. It needs the jars of Hadoop 2.9 or later on the class path.
 *
 * <p>Arguments: the remote directory, the application's number, TFile or IFile, none or gz, the number of rolling
 * cycles (0 for no rolling), and the number of lines in the long log.
 */
public class WriteAggregatedLogs {
  public static void main(String[] arguments) throws Exception {
    ApplicationId application = ApplicationId.newInstance(1700000000000L, Integer.parseInt(arguments[1]));
    int cycles = Integer.parseInt(arguments[4]);
    int lines = Integer.parseInt(arguments[5]);

    Configuration conf = new YarnConfiguration();
    conf.set("yarn.nodemanager.remote-app-log-dir", arguments[0]);
    conf.set("yarn.log-aggregation.file-formats", arguments[2]);
    conf.set(
        "yarn.log-aggregation.file-controller.IFile.class",
        "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController");
    conf.set("yarn.nodemanager.log-aggregation.compression-type", arguments[3]);
    // Small chunks let a small file hold a value of many chunks.
    conf.setInt("tfile.io.chunk.size", 1024);
    // The usual local file system writes .crc files, and cannot append.
    conf.set("fs.AbstractFileSystem.file.impl", "org.apache.hadoop.fs.local.RawLocalFs");

    UserGroupInformation user = UserGroupInformation.createRemoteUser("etl");
    NodeId node = NodeId.newInstance("worker1.example.com", 8041);
    LogAggregationFileController controller = new LogAggregationFileControllerFactory(conf).getFileControllerForWrite();
    Path file = controller.getRemoteNodeLogFileForApp(application, "etl", node);
    new File(file.getParent().toUri().getPath()).mkdirs();
    Map<ApplicationAccessType, String> acls = new HashMap<>();
    acls.put(ApplicationAccessType.VIEW_APP, "etl");
    LogAggregationFileControllerContext context = new LogAggregationFileControllerContext(
        file, file.suffix(".tmp"), cycles > 0, cycles > 0 ? 3600 : -1, application, acls, node, user);

    for (int cycle = 1; cycle <= Math.max(cycles, 1); cycle++) {
      String local = Files.createTempDirectory("logs").toString();
      controller.initializeWriter(context);
      for (int number = 1; number <= 2; number++) {
        ContainerId container = ContainerId.newContainerId(ApplicationAttemptId.newInstance(application, 1), number);
        File dir = new File(local + "/" + application + "/" + container);
        dir.mkdirs();
        StringBuilder syslog = new StringBuilder();
        for (int line = 0; line < lines; line++) {
          syslog.append("line " + line + " of container " + number + "\n");
        }
        String stderr = "container " + number + " failed in cycle " + cycle + "\n";
        Files.write(new File(dir, "stderr").toPath(), stderr.getBytes("UTF-8"));
        Files.write(new File(dir, "stdout").toPath(), new byte[0]);
        Files.write(new File(dir, "syslog").toPath(), syslog.toString().getBytes("UTF-8"));
        controller.write(new LogKey(container), new LogValue(Arrays.asList(local), container, "etl"));
      }
      context.setUploadedLogsInThisCycle(true);
      context.setLogUploadTimeStamp(1700000000000L + cycle);
      controller.postWrite(context);
      controller.closeWriter();
    }
  }
}
