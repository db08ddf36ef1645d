<!-- The empty room and the agent. orsa_gym.room.physics adds the objects and varies light and colours by scene.
     The visual settings are those under which MuJoCo's renderer and the ray caster draw the same picture. -->
<mujoco model="orsa-room">
  <compiler angle="radian"/>
  <option timestep="0.05" gravity="0 0 -9.81">
    <!-- Geoms change size between scenes, which would leave the midphase's boxes stale. The rest is unused here. -->
    <flag midphase="disable" island="disable" equality="disable" frictionloss="disable" limit="disable"/>
  </option>
  <size memory="256K"/>
  <statistic extent="6" center="0 0 1"/>

  <visual>
    <global offwidth="1024" offheight="1024"/>
    <headlight active="0"/>
    <quality shadowsize="1024" offsamples="0"/>
    <map shadowscale="0.7" znear="0.01" zfar="5"/>
  </visual>

  <asset>
    <material name="matte" specular="0" shininess="0" reflectance="0"/>
  </asset>

  <default>
    <geom material="matte" condim="1" solref="0.1 1" solimp="0.99 0.99 0.001"/>
    <default class="surface">
      <!-- OpenGL lights vertices, so a plane needs a fine grid to show the light's falloff. -->
      <geom type="plane" size="3 2 0.25"/>
    </default>
    <!-- A gain of mass / timestep reaches the commanded speed in one substep. -->
    <velocity kv="20"/>
  </default>

  <worldbody>
    <light name="lamp" pos="0 0 7" dir="0 0 -1" cutoff="80" exponent="0" specular="0 0 0" castshadow="true"/>
    <light name="ambient" pos="0 0 7" dir="0 0 -1" type="directional" diffuse="0 0 0" specular="0 0 0"
           castshadow="false"/>
    <camera name="above" pos="0 0 24" fovy="14.9"/>

    <!-- A scene's floor and wall brightness multiply these tints. -->
    <geom name="floor" class="surface" size="3 3 0.25" rgba="1 1 1 1"/>
    <geom name="east" class="surface" pos="3 0 2" xyaxes="0 -1 0 0 0 1" rgba="1 0.93 0.93 1"/>
    <geom name="north" class="surface" pos="0 3 2" xyaxes="1 0 0 0 0 1" rgba="0.93 1 0.93 1"/>
    <geom name="west" class="surface" pos="-3 0 2" xyaxes="0 1 0 0 0 1" rgba="0.93 0.93 1 1"/>
    <geom name="south" class="surface" pos="0 -3 2" xyaxes="-1 0 0 0 0 1" rgba="1 1 0.91 1"/>

    <body name="agent">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading" type="hinge" axis="0 0 1"/>
      <inertial pos="0 0 0.5" mass="1" diaginertia="1 1 1"/>
      <!-- Group 3 is not drawn. -->
      <geom name="agent" type="capsule" fromto="0 0 0.27 0 0 0.9" size="0.25" group="3"/>
      <!-- Looks along the heading, pitched down 0.38 rad. -->
      <camera name="partial" pos="0 0 1.2" xyaxes="0 -1 0 0.3709205 0 0.9286646" fovy="60"/>
    </body>

    <body name="ring" mocap="true">
      <!-- Turned to the agent's heading at each step. Looks at the middle, pitched down 0.97 rad. -->
      <camera name="full" pos="2.9 0 4.2" xyaxes="0 1 0 -0.8248857 0 0.5652995" fovy="60"/>
    </body>
  </worldbody>

  <actuator>
    <velocity joint="x"/>
    <velocity joint="y"/>
    <velocity joint="heading"/>
  </actuator>
</mujoco>
